# The bundled `sr-x2`.
base: [../../base/bundled_training.yml, ../../base/x2.yml]
name: bundled_sr_x2
datasets:
  train:
    type: BicubicDataset
    gt_size: 64
    batch_size_per_gpu: 8
  val: {type: BicubicDataset}
network_g:
  type: ATD
  preset: atd_tiny
  upscale: 2
  embed_dim: 48
  depths: [2, 2, 2]
  num_heads: [3, 3, 3]
  margin: 8
  img_range: 16  # Keeps an optimiser step small beside the detail that is to be learned.
train:
  total_iter: 12000
  optim_g: {lr: [1e-2, 1e-3]}
  scheduler: {type: CosineAnnealingRestartLR, periods: [12000]}
