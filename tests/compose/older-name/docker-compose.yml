version: "3.8"
services:
  web: { image: web }
