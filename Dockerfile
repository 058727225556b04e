FROM python:3.11.14-slim-bookworm

# Dependencies first, so that a change to the code does not install them again.
# EXTRA=train adds torch, in its build for CPUs, which is gigabytes smaller.
ARG EXTRA=
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt uv \
    && uv pip install --system --no-cache --compile-bytecode --constraint constraints.txt \
        --requirement pyproject.toml ${EXTRA:+--extra $EXTRA --torch-backend cpu}
COPY . .
RUN uv pip install --system --no-cache --compile-bytecode --no-deps .

# A new volume takes its folder's owner. numba caches the compiled engine in the home.
RUN useradd --uid 10001 --create-home ranwatch \
    && install -d -o ranwatch -g ranwatch /work /var/lib/ranwatch
USER 10001
WORKDIR /work
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["ranwatch"]
CMD ["--help"]
