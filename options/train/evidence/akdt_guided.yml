# Table 5 of the AKDT paper in small: the whole network, trained on simulated camera noise and scored on real.
base: ../../base/small_training.yml
name: evidence_akdt_guided
scale: 1
datasets:
  train: {type: DegradedDataset, degradations: camera, gt_size: 48, batch_size_per_gpu: 4}
  val: {name: CC15, type: PairedDataset, dataroot_gt: datasets/CC15/gt, dataroot_lq: datasets/CC15/noisy}
  val_SIDD:
    {name: SIDD, type: PairedDataset, dataroot_gt: datasets/SIDD_crops/gt, dataroot_lq: datasets/SIDD_crops/noisy}
network_g: {type: AKDT, preset: akdt_tiny}
train:
  total_iter: 1000
  scheduler: {type: CosineAnnealingRestartLR, periods: [1000]}
val:
  val_freq: 1000
  metrics:
    psnr: {type: psnr}
