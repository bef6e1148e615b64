# The probe service, for use in front of Triton: no torch and no ONNX Runtime. Build from the repository's root:
#   docker build -f deploy/Dockerfile -t vqaprobe:0.2.0 .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/vqaprobe \
 && /opt/vqaprobe/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[server]"

FROM python:3.11-slim
COPY --from=build /opt/vqaprobe /opt/vqaprobe
ENV PATH=/opt/vqaprobe/bin:$PATH
USER 65532:65532
EXPOSE 50051 9464
ENTRYPOINT ["vqaprobe"]
CMD ["--help"]
