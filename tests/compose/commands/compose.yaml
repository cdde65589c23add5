services:
  words: { image: app, command: "sh -c 'echo \"a  b\" $$HOME'", entrypoint: /bin/tini -- }
  list: { image: app, command: [run, "8080", "a b"], entrypoint: [] }
  escaped: { image: app, command: 'echo a\ b "c \"d\""' }
  folded:
    image: app
    user: "1000:1000"
    command: >
      serve
      --port 80
