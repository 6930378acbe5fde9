from vllm.platforms.interface import Platform, PlatformEnum


class TTPlatform(Platform):
    _enum = PlatformEnum.OOT
    device_name = device_type = "tt"
