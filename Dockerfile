FROM python:3.13-slim

# Servers that start with npx or uvx need Node or uv. Add them in an image made from this one.
ARG EXTRAS=cluster
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]" \
    && useradd --create-home vagus \
    && install --directory --owner vagus /data

USER vagus
WORKDIR /home/vagus
ENV VAGUS_HOME=/data/home VAGUS_CACHE=/data/cache
VOLUME /data
EXPOSE 8765
ENTRYPOINT ["vagus", "--config", "/etc/vagus/vagus.json"]
CMD ["serve", "--host", "0.0.0.0"]
