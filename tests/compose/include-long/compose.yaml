include:
  - path: [parts/one.yaml, parts/two.yaml]
    project_directory: elsewhere
    env_file: parts/values.env
services:
  web: { image: web }
