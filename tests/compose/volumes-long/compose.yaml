services:
  db:
    image: postgres
    volumes:
      - { type: volume, source: data, target: /data, read_only: true, volume: { nocopy: true } }
      - { type: bind, source: ./conf, target: /conf, bind: { create_host_path: false } }
      - { type: tmpfs, target: /scratch }
      - { type: volume, target: /unnamed }
volumes:
  data: { driver: local, driver_opts: { type: tmpfs, device: tmpfs } }
