# From the repository's root: docker build -f deploy/Dockerfile -t gridcls .

FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
COPY . /src
# The CPU build of torch leaves out several gigabytes of GPU libraries.
RUN uv venv /opt/gridcls \
    && uv pip install --python /opt/gridcls/bin/python --no-cache --compile-bytecode --torch-backend cpu /src

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/gridcls --shell /usr/sbin/nologin gridcls
COPY --from=build /opt/gridcls /opt/gridcls
# A container's loopback cannot be scraped. Publish the port only where Prometheus alone reaches it.
ENV PATH=/opt/gridcls/bin:$PATH \
    GRIDCLS_CONFIG=/etc/gridcls/gridcls.toml \
    GRIDCLS_STORE__PATH=/var/lib/gridcls/state \
    GRIDCLS_METRICS__HOST=0.0.0.0
USER 10001:10001
WORKDIR /var/lib/gridcls
VOLUME /var/lib/gridcls
EXPOSE 9464
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
ENTRYPOINT ["gridcls"]
CMD ["run"]
