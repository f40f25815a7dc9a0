# Table 1 of the ATD paper in small: the whole network, with a dictionary that each layer refines.
base: [../../base/small_training.yml, ../../base/x4.yml]
name: evidence_atd_whole
datasets:
  train: {type: BicubicDataset, gt_size: 128, batch_size_per_gpu: 8}
  val: {name: Set14, type: BicubicDataset, dataroot_gt: datasets/Set14/HR}
  val_GB82: {name: GB82, type: BicubicDataset, dataroot_gt: datasets/GB82}
network_g: {type: ATD, preset: atd_tiny, upscale: 4, depths: [4], num_heads: [2]}
train:
  total_iter: 2000
  scheduler: {type: CosineAnnealingRestartLR, periods: [2000]}
val:
  val_freq: 2000
  metrics: {ssim: ~}
