services:
  app:
    image: app
    environment:
      NUMBER: 8080
      FLAG: "true"
      WORD: no
      EMPTY: ""
      SET:
      UNSET:
      LINES: |
        one
        two
