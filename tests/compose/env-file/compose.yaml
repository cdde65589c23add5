services:
  app:
    image: app
    env_file: [base.env, { path: ./more/over.env }, { path: absent.env, required: false }]
    environment: { WINNER: environment }
  other: { image: app, env_file: base.env }
