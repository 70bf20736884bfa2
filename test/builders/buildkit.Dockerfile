# Stands in for moby/buildkit:rootless. BASE has its programs.
ARG BASE
FROM $BASE
RUN sed -i 's|^ci:.*|user:x:1000:1000::/home/user:/bin/sh|' /etc/passwd && \
    echo user:100000:65536 >/etc/subuid && cp /etc/subuid /etc/subgid && \
    setcap cap_setuid=ep /bin/newuidmap cap_setgid=ep /bin/newgidmap && \
    cd / && mkdir -p run/user/1000 home/user/.local/tmp home/user/.local/share/buildkit && \
    chown -R 1000:1000 run/user/1000 home/user
USER 1000:1000
ENV USER=user HOME=/home/user TMPDIR=/home/user/.local/tmp XDG_RUNTIME_DIR=/run/user/1000 \
    BUILDKIT_HOST=unix:///run/user/1000/buildkit/buildkitd.sock
VOLUME /home/user/.local/share/buildkit
ENTRYPOINT ["rootlesskit", "buildkitd"]
