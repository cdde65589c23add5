services:
  app:
    image: app
    secrets: [password, { source: token, target: /etc/token }]
    configs: [site, { source: inline, target: /etc/inline.conf }]
secrets:
  password: { file: ./db/password.txt }
  token: { environment: SET }
configs:
  site: { file: site.conf }
  inline: { content: "name=${SET}" }
