services:
  proxy: { image: proxy, networks: [front, default] }
  app:
    image: app
    networks:
      front:
      back: { aliases: [api, api.internal] }
  host: { image: app, network_mode: host }
  outside: { image: app, networks: [shared] }
networks:
  front: { driver: bridge }
  back: { internal: true }
  shared: { external: true, name: other }
