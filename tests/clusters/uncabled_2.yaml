# 2 P150 cards with no cable between them.
arch: {0: blackhole, 1: blackhole}
chips: {}
chip_unique_ids: {0: 2000, 1: 2001}
ethernet_connections: []
chips_with_mmio:
- {0: 0}
- {1: 1}
harvesting:
  0: {noc_translation: true, harvest_mask: 3, eth_harvesting_mask: 288, pcie_harvesting_mask: 2}
  1: {noc_translation: true, harvest_mask: 3, eth_harvesting_mask: 288, pcie_harvesting_mask: 2}
boards:
- - {board_id: 4398046511120}
  - {board_type: p150}
  - chips: [0]
- - {board_id: 4398046511121}
  - {board_type: p150}
  - chips: [1]
asic_locations: {0: 0, 1: 0}
