x-base: &base
  image: app
  restart: always
  environment: &variables { A: one, B: two }
x-logs: &logs { logging: { driver: json-file, options: { max-size: 1m } } }
services:
  one: *base
  two:
    <<: [*base, *logs]
    restart: "no"
    environment: { <<: *variables, B: three }
    x-note: ignored
