base: training.yml
name: demo_akdt
scale: 1
datasets:
  train: {type: GaussianNoiseDataset, sigma_range: 25, gt_size: 48, batch_size_per_gpu: 4}
network_g: {type: AKDT, preset: akdt_tiny}
