# scripts/check_image.py carries out these steps without a container engine.
FROM node:22-slim AS node

FROM python:3.13-slim
ARG EXTRAS=cluster
ARG UV_COMPILE_BYTECODE=1
ENV PATH=/opt/vagus/bin:/opt/node/bin:$PATH

# Node and uv are for the servers that start with npx or uvx.
COPY --from=node /usr/local/bin/node /opt/node/bin/node
COPY --from=node /usr/local/lib/node_modules/npm /opt/node/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /opt/node/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /opt/node/bin/npx

COPY pyproject.toml constraints.txt README.md LICENSE /opt/source/
COPY src /opt/source/src
RUN python -m venv /opt/vagus \
    && pip install --no-cache-dir --constraint /opt/source/constraints.txt uv \
    && uv pip install --python /opt/vagus --no-cache --link-mode copy \
        --constraint /opt/source/constraints.txt "/opt/source[${EXTRAS}]"

RUN useradd --uid 1000 --user-group --create-home vagus \
    && install --directory --owner vagus --group vagus /data /etc/vagus
COPY deploy/image.json /etc/vagus/vagus.json

# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /home/vagus
ENV HOME=/home/vagus VAGUS_HOME=/data/home VAGUS_CACHE=/data/cache
VOLUME /data
EXPOSE 8765
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8765, timeout=4); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["vagus", "--config", "/etc/vagus/vagus.json"]
CMD ["serve", "--host", "0.0.0.0"]
