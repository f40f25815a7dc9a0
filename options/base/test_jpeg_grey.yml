# ATD-U's benchmarks for grey JPEG artefact removal. Each recipe sets the level.
base: test.yml
datasets:
  test_Classic5: {name: Classic5, type: JPEGDataset, dataroot_gt: datasets/Classic5}
  test_LIVE1: {name: LIVE1, type: JPEGDataset, dataroot_gt: datasets/LIVE1}
  test_Urban100: {name: Urban100, type: JPEGDataset, dataroot_gt: datasets/Urban100/HR}
network_g:
  type: ATDUNet
  preset: atd_u
  in_chans: 1
