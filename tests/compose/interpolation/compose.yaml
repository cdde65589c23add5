services:
  app:
    image: "app:${TAG:-latest}"
    working_dir: /srv/$SET/${SET}
    environment:
      A: ${UNSET-default} ${BLANK-default} ${BLANK:-default}
      B: ${SET+other} ${BLANK+other} ${BLANK:+other} ${UNSET:+other}
      C: ${SET:?needed} ${BLANK?needed}
      D: ${UNSET:-${ALSO:-${SET}}}
      E: $$SET $${SET} costs 5$
    ports: ["${PORT:-8080}:80"]
