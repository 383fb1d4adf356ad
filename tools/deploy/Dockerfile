# The build context is the package:
#   ./dev package && docker build -f tools/deploy/Dockerfile -t weft:VERSION dist/weft
# Nothing writes outside its volumes, so the root file system can be read-only.
FROM debian:12-slim
COPY . /opt/weft
ENV PATH=/opt/weft/bin:$PATH
USER 65532:65532
CMD ["weftd", "--help"]
