# ATD x2 from scratch: batches of 64 patches, 64 pixels wide at the input.
base: [../../base/atd_training.yml, ../../base/x2.yml]
name: atd_x2_stage1
datasets:
  train:
    name: DF2K
    type: PairedDataset
    dataroot_gt: [datasets/DIV2K_x2/gt.lmdb, datasets/Flickr2K_x2/gt.lmdb]
    dataroot_lq: [datasets/DIV2K_x2/lq.lmdb, datasets/Flickr2K_x2/lq.lmdb]
    gt_size: 128
    batch_size_per_gpu: 8
  val: {name: Set5, type: BicubicDataset, dataroot_gt: datasets/Set5/HR}
network_g:
  type: ATD
  preset: atd
train:
  total_iter: 600000
  scheduler: {type: CosineAnnealingRestartLR, periods: [600000], eta_min: 1e-6}
