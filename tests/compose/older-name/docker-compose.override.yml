version: "3.8"
services:
  web: { tty: true, stdin_open: true }
