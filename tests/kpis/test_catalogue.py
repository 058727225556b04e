import pytest

from ranwatch.codecs.names import canonical
from ranwatch.kpis.catalogue import look_up

# srsRAN, OpenAirInterface, 3GPP TS 28.552, Android and vendors' exports.
NAMES = {
    "coverage": "pusch_rsrp_db last_phr PH L1M.SS-RSRP ssRsrp Level signal_strength_dbm pl",
    "quality": "cqi dl_ri dl_mcs1 pusch_snr_db wb_cqi ssSinr rssnr C2I Qual DL_User_throughput",
    "noise": "noise_floor pmRadioRecInterferencePwr L.UL.Interference.Avg RTWP ul_rssi",
    "errors": "dl_nof_nok dl_bler dlsch_errors ulsch_DTX DRB.RlcPacketDropRateDl TB.ErrTotNbrDl "
    "TB.ResidualErrNbrDl L.E-RAB.AbnormRel pmCellDowntimeAuto DCR PINGLOSS "
    "Bad_CQI_Ratio Ping_Pong_HO SR_Fail_Ratio PUCCH_SR_Cong_Count",
    "delay": "avg_crc_delay avg_sr_to_pusch_delay DRB.RlcSduDelayDl jitter_ms rtt PINGAVG "
    "Call_Setup_Time RrcSetupTime",
    "success": "Cell_Avail RRC.ConnEstabSucc DRB.PacketSuccessRateUlgNBUu HOSR CSSR RRC_SR "
    "RRC_Reestablishment_Success_Rate crc_pass_rate Cell_Uptime",
    "load": "bsr dl_bs dl_brate dl_nof_ok txbuf_occ_bytes DRB.UEThpDl RRU.PrbAvailDl RRC.ConnMean "
    "L.Traffic.User.Avg pmPdcpVolDlDrb DL_bitrate targetTput L.ChMeas.PRB.DL.Avail",
    "setting": "slice_prb scheduling_policy power_multiplier measPeriodPrb",
    "unknown": "k7 ta_ns dl_pmi rsrp_nb0 mcs_down_var CQI_Change L.ChMeas.CQI.DL.0",
}


@pytest.mark.parametrize(("kind", "names"), NAMES.items())
def test_a_name_gives_its_kind_in_a_message_and_in_a_tables_header(kind, names):
    for name in names.split():
        assert (name, look_up(name).kind, look_up(canonical(name)).kind) == (name, kind, kind)


def test_a_given_kind_outranks_the_name_and_lets_the_kpi_page():
    assert look_up("cqi", "errors").kind == "errors"
    assert look_up("cqi", "quality") == look_up("cqi")
    assert (look_up("ta_ns").pages, look_up("ta_ns", "unknown").pages) == (False, True)
