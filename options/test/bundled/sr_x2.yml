# The bundled `sr-x2`. The paper's figures are those of the full-size ATD, from its Table 2.
base: [../../train/bundled/sr_x2.yml, ../../base/test.yml, ../../base/x2.yml]
datasets:
  train: ~
  val: ~
  test_Set5: {name: Set5, type: BicubicDataset, dataroot_gt: datasets/Set5/HR, paper: {psnr: 38.61}}
  test_Set14: {name: Set14, type: BicubicDataset, dataroot_gt: datasets/Set14/HR, paper: {psnr: 34.77}}
path:
  pretrain_network_g: sr-x2
