FROM busybox:1.37-musl AS busybox

FROM postgres:17
COPY --from=busybox /bin/busybox /app/busybox
COPY . /app/
ENV PGHOST=db PGUSER=postgres
ENTRYPOINT []
STOPSIGNAL SIGTERM
CMD trap 'kill $!' TERM; /app/busybox httpd -f -v -h /app/www & wait
