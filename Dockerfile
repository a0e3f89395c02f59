FROM python:3.11-slim AS build
RUN python -m venv /opt/rerail
COPY pyproject.toml README.md /src/
COPY rerail /src/rerail
RUN /opt/rerail/bin/pip install --no-cache-dir /src

FROM python:3.11-slim
COPY --from=build /opt/rerail /opt/rerail
ENV PATH=/opt/rerail/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 10001 rerail && install -d -o rerail /archive
USER rerail
WORKDIR /home/rerail
# The embedding model is fetched now, so that a container starts without the internet.
RUN python -c "from rerail.detectors.embedding import load_embedder; load_embedder()"
ENTRYPOINT ["rerail"]
CMD ["worker"]
