# The bundled `photo-x4`, on ResShift's validation pairs.
base: [../../train/bundled/photo_x4.yml, ../../base/test.yml]
datasets:
  train: ~
  val: ~
  test: {name: ResShiftVal, type: PairedDataset, dataroot_gt: datasets/ResShiftVal/gt, dataroot_lq: datasets/ResShiftVal/lq}
val:
  metrics: {lpips: {type: lpips}, dists: {type: dists}}
path:
  pretrain_network_g: photo-x4
