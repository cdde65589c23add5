services:
  web: { image: web }
  debug: { image: debug, profiles: [debug] }
