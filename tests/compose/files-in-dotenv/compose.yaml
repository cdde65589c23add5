services:
  web: { image: web }
