services:
  web: { image: web }
  debug: { image: debug, profiles: [debug, all] }
  tools: { image: tools, profiles: [tools] }
