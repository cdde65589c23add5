services:
  app:
    image: app:${TAG}
    environment: [PLAIN, SINGLE, DOUBLE, COMMENTED, HASH, EXPORTED, BUILT, LINES, SET, SPACED, ESCAPED]
