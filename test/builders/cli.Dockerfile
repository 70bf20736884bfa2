# Stands in for docker:cli. BASE has its programs.
ARG BASE
FROM $BASE
COPY cli-entrypoint /usr/local/bin/
RUN mkdir -m 1777 /certs /certs/client
ENV DOCKER_TLS_CERTDIR=/certs
ENTRYPOINT ["cli-entrypoint"]
CMD ["sh"]
