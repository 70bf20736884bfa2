# Stands in for docker:dind. BASE has its programs.
ARG BASE
FROM $BASE
COPY dind-entrypoint /usr/local/bin/
RUN mkdir -m 1777 /certs /certs/client
ENV DOCKER_TLS_CERTDIR=/certs
VOLUME /var/lib/docker
EXPOSE 2375 2376
ENTRYPOINT ["dind-entrypoint"]
