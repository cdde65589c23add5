# The app is busybox's web server and psql, so it builds with nothing to download but two images.
FROM busybox:1.37-musl AS busybox

FROM postgres:17
COPY --from=busybox /bin/busybox /app/busybox
COPY . /app/
USER 65534
ENTRYPOINT []
CMD ["/app/serve"]
