ARG BASE=docker.io/library/python:3.15-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
RUN python3 -m venv /app/venv
# The dependencies get a layer of their own, which a change to the source leaves cached.
COPY pyproject.toml constraints.txt ./
RUN python3 -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], sep='\n')" > requirements.txt \
    && /app/venv/bin/pip install --constraint constraints.txt --requirement requirements.txt
COPY . .
RUN /app/venv/bin/pip install --no-deps .
# Compiled for each level of instruction set. A server loads the fastest that its CPU can run.
RUN NUMBA_CACHE_DIR=/app/kernels /app/venv/bin/python -m keepsight.native.bake \
    && chmod -R a+rX /app

FROM ${BASE}
COPY --from=build /app /app
ENV PATH=/app/venv/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/app/kernels \
    KEEPSIGHT_HOST=0.0.0.0 \
    KEEPSIGHT_PORT=8000 \
    KEEPSIGHT_LOG_FORMAT=json
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", "import http.client, os; \
server = http.client.HTTPConnection('127.0.0.1', int(os.environ['KEEPSIGHT_PORT'])); \
server.request('GET', '/readyz'); raise SystemExit(server.getresponse().status != 200)"]
CMD ["keepsight", "serve"]
