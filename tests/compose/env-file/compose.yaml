services:
  app:
    image: app
    env_file: [base.env, { path: ./more/over.env }, { path: absent.env, required: false }, { path: raw.env, format: raw }]
    environment: { WINNER: environment }
  other: { image: app, env_file: base.env }
