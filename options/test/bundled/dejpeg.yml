# The bundled `dejpeg`. The paper's figures are those of a full-size ATD-U for each quality, from its Table 4.
base: [../../train/bundled/dejpeg.yml, ../../base/test.yml]
datasets:
  train: ~
  val: ~
  test_grey_10: &Classic5
    type: JPEGDataset
    dataroot_gt: datasets/Classic5
    name: Classic5_10
    quality_factor: 10
    paper: {psnr: 30.38}
  test_grey_40: {<<: *Classic5, name: Classic5_40, quality_factor: 40, paper: {psnr: 34.59}}
  test_colour_10: {type: JPEGDataset, dataroot_gt: datasets/CBSD68, name: CBSD68_10, quality_factor: 10}
path:
  pretrain_network_g: dejpeg
