services:
  web:
    image: nginx
    ports:
      - { target: 80, published: 8080 }
      - { target: 443, published: "8443", host_ip: 127.0.0.1, protocol: tcp, name: secure, app_protocol: https }
      - { target: 53, protocol: udp }
