"""Secure aggregation: the coordinator learns the sum of a round's reports, and no single one.

After Bonawitz et al. 2017, with the sparse graph of Bell et al. 2020. A report carries a mask for each neighbour,
which cancels against that neighbour's, and a mask of its own. Neighbours hold shares of the secret behind each kind.

    PhoneMasking                        MaskedSum
    keys            -- PublicKeys -->   add_keys
    share           <- Neighbourhood -  introduce
                    -- Shares ------>   add_shares
    masks           <- Shares -------   forward
    Words.apply     -- bytes ------->   add_report
    reveal          <- Survivors ----   close
                    -- Revealed ---->   add_revealed, and at last unmask

The coordinator is assumed to follow the protocol: nothing proves to a phone that its neighbours' keys are real.
"""
