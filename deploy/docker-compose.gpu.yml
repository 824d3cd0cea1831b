# Gives the worker a GPU. The host needs NVIDIA's driver and Container Toolkit.
#   docker compose -f docker-compose.yml -f deploy/docker-compose.gpu.yml up --build --wait
services:
  worker:
    build:
      args:
        DEVICE: cuda
    # Named outright, so that a worker without its GPU stops instead of quietly using the CPU.
    command: [worker, --device, "cuda:0"]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
