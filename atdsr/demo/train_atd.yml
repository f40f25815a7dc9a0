base: training.yml
name: demo_atd
scale: 2
datasets:
  train: {type: BicubicDataset, gt_size: 64, batch_size_per_gpu: 8}
network_g: {type: ATD, preset: atd_tiny, upscale: 2}
