// Making a pipeline, and sizing its dispatches.

const PIPELINE_ROBUSTNESS_CREATE_INFO: i32 = 1000068000;
const ROBUST_BUFFER_ACCESS: u32 = 2;

#[derive(Clone, Copy, Debug, Default)]
pub struct PipelineOptions<'a> {
    pub constants: &'a [Constant],
    pub cache: vk::PipelineCache,
    pub flags: vk::PipelineCreateFlags,
    /// Such as that for push descriptors.
    pub set_layout_flags: vk::DescriptorSetLayoutCreateFlags,
    /// The descriptors in an array that the shader leaves unsized.
    pub unsized_count: u32,
    /// Your own. Then none is made or destroyed.
    pub layout: Option<vk::PipelineLayout>,
}

/// Like the handles of `ash`, it lives until you `destroy` it.
#[derive(Debug)]
pub struct Pipeline {
    pub variant: &'static Variant,
    pub pipeline: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    pub set_layouts: Vec<vk::DescriptorSetLayout>,
    /// Of the layout's range.
    pub push_bytes: u32,
    /// The set and binding of each that the layout lacks. It has all that the shader declares, unless that passes a
    /// limit of the device: then it has only those that the shader uses.
    pub left_out: Vec<(u32, u32)>,
    /// With the constants applied, as is `tile`.
    pub local_size: [u32; 3],
    pub tile: [u32; 3],
    /// 0 if it is left to the driver.
    pub subgroup_size: u32,
    max_workgroups: [u32; 3],
    owns_layout: bool,
}

impl Device {
    /// Makes a compute variant's layouts and pipeline.
    ///
    /// A variant that does not fit gives `ERROR_FEATURE_NOT_PRESENT`, and `unmet` says why.
    ///
    /// # Safety
    ///
    /// `device` must be of this physical device, and have what `with_features` gives for the variant. The handles in
    /// `options` must be its own.
    pub unsafe fn create_pipeline(
        &self,
        device: &ash::Device,
        variant: &'static Variant,
        options: &PipelineOptions<'_>,
    ) -> VkResult<Pipeline> {
        let s = self.fit(variant, options.constants).map_err(|_| vk::Result::ERROR_FEATURE_NOT_PRESENT)?;
        if !s.row.is_compute {
            return Err(vk::Result::ERROR_INITIALIZATION_FAILED);
        }
        let has_unused = self.fit_needs(s.row.unused_needs).is_ok();
        let (slots, left_out): (Vec<_>, Vec<_>) = s.row.slots.iter().partition(|slot| slot.is_used || has_unused);
        let mut pipeline = Pipeline {
            variant,
            pipeline: vk::Pipeline::null(),
            layout: options.layout.unwrap_or_default(),
            set_layouts: Vec::new(),
            push_bytes: if s.row.uses_push || has_unused { s.row.push_bytes } else { 0 },
            left_out: left_out.iter().map(|slot| (slot.set, slot.binding)).collect(),
            local_size: s.local_size(),
            tile: s.row.sizes.tile.map(|step| s.values[step] as u32),
            subgroup_size: self.subgroup_size_for(&s),
            max_workgroups: self.max_workgroups,
            owns_layout: options.layout.is_none(),
        };
        unsafe {
            let layout = if pipeline.owns_layout { pipeline.create_layout(device, &slots, options) } else { Ok(()) };
            match layout.and_then(|()| self.create_stage(device, &s, &pipeline, options)) {
                Ok(handle) => Ok(Pipeline { pipeline: handle, ..pipeline }),
                Err(error) => {
                    pipeline.destroy(device);
                    Err(error)
                }
            }
        }
    }

    /// A variant that uses subgroups and assumes no size still gets full ones: of the default size, or else the largest.
    fn subgroup_size_for(&self, s: &Specialized<'_>) -> u32 {
        if s.variant.wave != 0 || !s.row.uses_subgroups || !(self.has_one_size || self.can_require_size()) {
            return s.variant.wave;
        }
        let allowed = self.subgroup_sizes & if s.row.widths == 0 { u32::MAX } else { s.row.widths };
        let sizes = [self.subgroup_size, 128, 64, 32, 16, 8, 4, 2, 1];
        let mut usable = sizes.iter().copied().filter(|&size| size & allowed != 0 && self.has_subgroups_for(s, size));
        let whole = usable.clone().find(|size| s.local_size()[0] % size == 0);
        whole.or(usable.next().filter(|_| s.row.widths != 0)).unwrap_or(0)
    }

    unsafe fn create_stage(
        &self,
        device: &ash::Device,
        s: &Specialized<'_>,
        pipeline: &Pipeline,
        options: &PipelineOptions<'_>,
    ) -> VkResult<vk::Pipeline> {
        let (mut entries, mut data) = (Vec::new(), Vec::new());
        for constant in s.constants.iter().filter(|constant| constant.is_set) {
            let offset = data.len() as u32;
            entries.push(vk::SpecializationMapEntry { constant_id: constant.id, offset, size: constant.size });
            data.extend(constant.bits.to_le_bytes());
        }
        let mut constants = vk::SpecializationInfo::default();
        (constants.map_entry_count, constants.p_map_entries) = (entries.len() as u32, entries.as_ptr());
        (constants.data_size, constants.p_data) = (data.len(), data.as_ptr().cast());
        let entry = CString::new(s.variant.entry).map_err(|_| vk::Result::ERROR_INITIALIZATION_FAILED)?;
        let size = pipeline.subgroup_size;
        let required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo {
            required_subgroup_size: size,
            ..Default::default()
        };
        let mut robustness = Structure::<4>::new(PIPELINE_ROBUSTNESS_CREATE_INFO);
        robustness.words[..2].fill(ROBUST_BUFFER_ACCESS); // for storage and uniform buffers

        let mut info =
            vk::ComputePipelineCreateInfo { flags: options.flags, layout: pipeline.layout, ..Default::default() };
        if s.row.is_robust && self.meets(&PIPELINE_ROBUSTNESS) {
            info.p_next = ptr::addr_of!(robustness).cast();
        }
        if size != 0 && self.can_require_size() {
            info.stage.p_next = ptr::addr_of!(required).cast();
        }
        if size != 0 && pipeline.local_size[0] % size == 0 && self.meets(&FULL_SUBGROUPS) {
            info.stage.flags = vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
        }
        info.stage.stage = vk::ShaderStageFlags::COMPUTE;
        (info.stage.p_name, info.stage.p_specialization_info) = (entry.as_ptr(), &constants);
        let (code_size, p_code) = (s.variant.spirv.len(), s.variant.code().as_ptr());
        unsafe {
            let module = vk::ShaderModuleCreateInfo { code_size, p_code, ..Default::default() };
            info.stage.module = device.create_shader_module(&module, None)?;
            let created = device.create_compute_pipelines(options.cache, &[info], None);
            device.destroy_shader_module(info.stage.module, None);
            created.map(|pipelines| pipelines[0]).map_err(|(_, error)| error)
        }
    }
}

impl Slot {
    fn binding(&self, unsized_count: u32) -> VkResult<vk::DescriptorSetLayoutBinding> {
        let descriptor_count = if self.descriptor_count == 0 { unsized_count } else { self.descriptor_count };
        if self.descriptor_type < 0 || (self.is_used && descriptor_count == 0) {
            return Err(vk::Result::ERROR_INITIALIZATION_FAILED);
        }
        Ok(vk::DescriptorSetLayoutBinding {
            binding: self.binding,
            descriptor_type: vk::DescriptorType::from_raw(self.descriptor_type),
            descriptor_count,
            stage_flags: vk::ShaderStageFlags::COMPUTE,
            ..Default::default()
        })
    }
}

impl Pipeline {
    unsafe fn create_layout(
        &mut self,
        device: &ash::Device,
        slots: &[&Slot],
        options: &PipelineOptions<'_>,
    ) -> VkResult<()> {
        for set in 0..slots.iter().map(|slot| slot.set + 1).max().unwrap_or(0) {
            let own = slots.iter().filter(|slot| slot.set == set);
            let bindings = own.map(|slot| slot.binding(options.unsized_count)).collect::<VkResult<Vec<_>>>()?;
            let info = vk::DescriptorSetLayoutCreateInfo {
                flags: if bindings.is_empty() { Default::default() } else { options.set_layout_flags },
                binding_count: bindings.len() as u32,
                p_bindings: bindings.as_ptr(),
                ..Default::default()
            };
            self.set_layouts.push(unsafe { device.create_descriptor_set_layout(&info, None) }?);
        }
        let info = vk::PipelineLayoutCreateInfo {
            set_layout_count: self.set_layouts.len() as u32,
            p_set_layouts: self.set_layouts.as_ptr(),
            push_constant_range_count: u32::from(self.push_bytes > 0),
            p_push_constant_ranges: &vk::PushConstantRange {
                stage_flags: vk::ShaderStageFlags::COMPUTE,
                offset: 0,
                size: self.push_bytes,
            },
            ..Default::default()
        };
        self.layout = unsafe { device.create_pipeline_layout(&info, None) }?;
        Ok(())
    }

    /// The counts to give `cmd_dispatch` for a grid of work items.
    ///
    /// `None` if they would pass the device's limits even when folded, or if the variant folds and z is more than 1.
    pub fn workgroups(&self, grid: [u64; 3]) -> Option<[u32; 3]> {
        if grid.contains(&0) {
            return Some([0; 3]);
        }
        let divide_up = |a: u64, b: u64| (a - 1) / b + 1;
        let mut groups = [0, 1, 2].map(|axis| divide_up(grid[axis], self.tile[axis].into()));
        if let Some(axis) = self.variant.fold {
            if grid[2] != 1 {
                return None;
            }
            // The fewest layers, evenly filled, leave less than one surplus group a layer.
            groups[2] = divide_up(groups[axis], self.max_workgroups[axis].into());
            groups[axis] = divide_up(groups[axis], groups[2]);
        }
        let fits = groups.iter().zip(self.max_workgroups).all(|(&count, most)| count <= most.into());
        fits.then(|| groups.map(|count| count as u32))
    }

    /// # Safety
    ///
    /// `device` must be the one that made it, and must have finished with it.
    pub unsafe fn destroy(self, device: &ash::Device) {
        unsafe {
            if self.pipeline != vk::Pipeline::null() {
                device.destroy_pipeline(self.pipeline, None);
            }
            if self.owns_layout && self.layout != vk::PipelineLayout::null() {
                device.destroy_pipeline_layout(self.layout, None);
            }
            for layout in self.set_layouts {
                device.destroy_descriptor_set_layout(layout, None);
            }
        }
    }
}
