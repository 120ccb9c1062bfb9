# The same services in containers, for those who have Docker. It has been validated, but not run.
name: rickhouse

services:
  opensearch:
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms2g -Xmx2g
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"]
      interval: 5s
      retries: 36

  localstack:
    # The last release that needs no licence token.
    image: localstack/localstack:4.14.0
    depends_on:
      opensearch: {condition: service_healthy}
    ports: ["127.0.0.1:4566:4566"]
    environment:
      DISABLE_EVENTS: "1"
      OPENSEARCH_CUSTOM_BACKEND: http://opensearch:9200
      OPENSEARCH_ENDPOINT_STRATEGY: path
    # LocalStack starts a container for each function.
    volumes: ["/var/run/docker.sock:/var/run/docker.sock"]
