"""A small device profile, in the form that `vulkaninfo --json` writes."""

PROFILE = {
    "capabilities": {
        "device": {
            "extensions": {"VK_KHR_cooperative_matrix": 2},
            "features": {
                "VkPhysicalDeviceFeatures": {"shaderFloat64": True},
                "VkPhysicalDeviceSubgroupSizeControlFeaturesEXT": {
                    "subgroupSizeControl": True,
                    "computeFullSubgroups": True,
                },
                "VkPhysicalDeviceCooperativeMatrixFeaturesKHR": {"cooperativeMatrix": True},
            },
            "properties": {
                "VkPhysicalDeviceProperties": {
                    "deviceName": "Test <GPU>",
                    "vendorID": 0x1002,
                    "limits": {"maxComputeWorkGroupInvocations": 256, "maxComputeWorkGroupSize": [256, 256, 64]},
                },
                "VkPhysicalDeviceSubgroupProperties": {
                    "subgroupSize": 64,
                    "supportedStages": ["VK_SHADER_STAGE_COMPUTE_BIT"],
                    "supportedOperations": ["VK_SUBGROUP_FEATURE_BASIC_BIT", "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT"],
                },
                "VkPhysicalDeviceSubgroupSizeControlPropertiesEXT": {
                    "minSubgroupSize": 32,
                    "maxSubgroupSize": 64,
                    "maxComputeWorkgroupSubgroups": 4,
                    "requiredSubgroupSizeStages": ["VK_SHADER_STAGE_COMPUTE_BIT"],
                },
            },
        }
    },
    "profiles": {"VP_TEST": {"api-version": "1.2.200", "capabilities": ["device"]}},
}
