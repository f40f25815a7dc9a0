# Real smartphone noise.
base: ../../base/akdt_training.yml
name: akdt_sidd
datasets:
  train:
    name: SIDD
    type: PairedDataset
    dataroot_gt: datasets/SIDD_train/gt.lmdb
    dataroot_lq: datasets/SIDD_train/lq.lmdb
  val:
    name: SIDD
    type: PairedDataset
    dataroot_gt: datasets/SIDD_val/gt.lmdb
    dataroot_lq: datasets/SIDD_val/lq.lmdb
