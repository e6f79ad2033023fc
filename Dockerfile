FROM python:3.11-slim

COPY requirements/image.lock /app/
RUN pip install --no-cache-dir --no-deps --only-binary :all: --requirement /app/image.lock

# The root file system is read-only, so whatever is not compiled here is compiled again at every
# cold start. That includes the standard library, which the base image ships without bytecode.
RUN python -m compileall -q -x 'site-packages|/tests?/' \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# The image needs only the core and the functions. Without Knative, the Deployment runs
# `python -m usher_functions.standalone` from the same files.
COPY LICENSE /app/
COPY core/usher_core /app/usher_core
COPY functions/usher_functions /app/usher_functions
RUN python -m compileall -q /app && chmod -R a+rX /app

# gunicorn needs a folder for its heartbeat file and its control socket. /dev/shm stays writable
# under a read-only root, whereas Knative puts emptyDir volumes behind a feature flag.
# THREADS would otherwise follow the node's CPU count; it equals the Service's containerConcurrency.
ENV PYTHONPATH=/app \
    PYTHONUNBUFFERED=1 \
    TMPDIR=/dev/shm \
    XDG_RUNTIME_DIR=/dev/shm \
    THREADS=8 \
    FUNCTION_TARGET=on_event

# The user is a number, since the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["functions-framework", "--source", "/app/usher_functions/main.py"]
