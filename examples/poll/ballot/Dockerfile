FROM busybox:1.37-musl AS site
COPY www /www
CMD trap 'kill $!' TERM; httpd -f -v -h /www & wait

FROM site AS unused
RUN false
