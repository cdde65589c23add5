services:
  app:
    image: app
    environment: [PLAIN=text, "EQUALS=a=b=c", EMPTY=, SET, UNSET, "SPACED= a b ", "QUOTED=\"kept\"", "${PAIR}"]
