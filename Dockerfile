FROM python:3.11-slim

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 10001 registry && install -d -o registry /secrets

COPY . /app
RUN pip install --no-cache-dir "/app[postgres,s3]"

USER 10001
WORKDIR /home/registry
EXPOSE 8000
CMD ["registry", "serve", "--host", "0.0.0.0"]
