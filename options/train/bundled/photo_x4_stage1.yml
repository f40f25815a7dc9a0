# The first stage of the bundled `photo-x4`: fidelity alone.
base: [../../base/bundled_training.yml, ../../base/bundled_continued.yml]
name: bundled_photo_x4_stage1
scale: 4
datasets:
  train:
    type: DegradedDataset
    degradations: photo
    drawn_share: 0.18
    grey_share: 0.04
    gt_size: 128
    batch_size_per_gpu: 8
  val: {type: DegradedDataset, degradations: photo}
network_g:
  type: ATD
  preset: atd_tiny
  embed_dim: 64
  depths: [2, 1, 1, 2]
  num_heads: [2, 2, 2, 2]
  convffn_kernel_size: 3
  margin: 4
  img_range: 16  # Keeps an optimiser step small beside the detail that is to be learned.
train:
  total_iter: 8000
  optim_g: {lr: [8e-3, 1e-3]}
  scheduler: {type: CosineAnnealingRestartLR, periods: [8000], eta_min: 2e-4}
val:
  val_freq: 4000
