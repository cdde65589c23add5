services:
  db:
    image: postgres
    volumes: ["data:/var/lib/data", "./conf:/etc/conf:ro", "../common/./a:/a:rw", "/tmp:/host", "~/notes:/notes", /unnamed, "./x:/x/:ro,z", "data:/again:nocopy", "./y:/y:rshared"]
volumes:
  data:
