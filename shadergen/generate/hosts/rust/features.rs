// Adding features and extensions to a `vk::DeviceCreateInfo`.

/// The words of the struct of that type in a valid chain.
unsafe fn find_words(chain: *const c_void, s_type: i32) -> Option<*mut u32> {
    let mut link: *mut Structure<0> = chain.cast_mut().cast();
    while !link.is_null() {
        unsafe {
            if s_type != 0 && (*link).s_type == s_type {
                return Some(link.add(1).cast());
            }
            link = (*link).p_next.cast();
        }
    }
    None
}

impl Device {
    /// Calls `create` with `info` and the variants' features and extensions, so that it can create the device.
    ///
    /// A variant for which the device lacks one gives `ERROR_FEATURE_NOT_PRESENT`.
    ///
    /// # Safety
    ///
    /// `info` must be valid. Where its chain has a struct for a feature, the flag is set there, so those structs must
    /// be writable, as they are when `push_next` added them.
    pub unsafe fn with_features<T>(
        &self,
        variants: &[&Variant],
        info: &vk::DeviceCreateInfo,
        create: impl FnOnce(&vk::DeviceCreateInfo) -> VkResult<T>,
    ) -> VkResult<T> {
        let ways = self.ways_to_enable(variants).map_err(|_| vk::Result::ERROR_FEATURE_NOT_PRESENT)?;
        let mut info = *info;
        let mut core = unsafe { info.p_enabled_features.as_ref() }.copied().unwrap_or_default();
        let core = ptr::addr_of_mut!(core);
        let mut spare: Vec<Structure> = ways.iter().map(|way| Structure::new(way.structure)).collect();
        for (way, spare) in ways.iter().zip(&mut spare) {
            unsafe { enable_feature(way, &mut info, core, spare) };
        }

        let own = 0..info.enabled_extension_count as usize;
        let mut names: Vec<_> = own.map(|n| unsafe { *info.pp_enabled_extension_names.add(n) }).collect();
        let extensions = ways.iter().filter(|way| !way.extension.is_empty());
        let extensions: Vec<_> = extensions.filter_map(|way| CString::new(way.extension).ok()).collect();
        for extension in &extensions {
            if !names.iter().any(|&name| unsafe { CStr::from_ptr(name) } == extension.as_c_str()) {
                names.push(extension.as_ptr());
            }
        }
        (info.enabled_extension_count, info.pp_enabled_extension_names) = (names.len() as u32, names.as_ptr());
        create(&info)
    }

    /// Every variant that the device has the features for. Enable these to choose after the device is created.
    pub fn supported_variants(&self) -> Vec<&'static Variant> {
        let rows = VARIANTS.iter().zip(ROWS);
        rows.filter(|(_, row)| self.fit_needs(row.needs).is_ok()).map(|(variant, _)| variant).collect()
    }

    /// In the table's order, which has first those that only a version's struct holds.
    fn ways_to_enable(&self, variants: &[&Variant]) -> Fit<Vec<&'static Way>> {
        let mut wanted = BTreeSet::new();
        for variant in variants {
            let row = row_of(variant)?;
            self.fit_needs(row.needs)?;
            wanted.extend(row.needs.iter().chain(row.wishes).filter_map(|need| self.way_to_meet(need)));
        }
        Ok(wanted.into_iter().map(|index| &WAYS[index]).collect())
    }
}

/// `core` or `spare` joins `info` if that has no struct for the feature.
unsafe fn enable_feature(
    way: &Way,
    info: &mut vk::DeviceCreateInfo,
    core: *mut vk::PhysicalDeviceFeatures,
    spare: *mut Structure,
) {
    let chain = info.p_next;
    let find = |s_type: i32, word: usize| unsafe { find_words(chain, s_type).map(|words| words.add(word)) };
    let flag = match way.source {
        Source::CoreFeatures => {
            find(vk::StructureType::PHYSICAL_DEVICE_FEATURES_2.as_raw(), way.word).unwrap_or_else(|| {
                info.p_enabled_features = core;
                unsafe { core.cast::<u32>().add(way.word) }
            })
        }
        Source::Features => {
            let own = find(way.version_structure, way.version_word).or_else(|| find(way.structure, way.word));
            own.unwrap_or_else(|| unsafe {
                ((*spare).p_next, info.p_next) = (chain.cast_mut(), spare.cast_const().cast());
                ptr::addr_of_mut!((*spare).words[way.word])
            })
        }
        _ => return,
    };
    unsafe { *flag = vk::TRUE };
}
